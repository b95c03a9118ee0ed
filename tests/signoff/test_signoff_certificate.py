"""The certificate in a browser: it prints on one page, however much it has to say."""

import re

import pytest

from kconform.signoff.certificate_files import write_certificate
from reports.conftest import chromium  # noqa: F401

pytestmark = pytest.mark.libraries
LONG = "Some <b>long</b> words of a vendor. " * 40


def crowded(waivers, features, refusals):
    names, cases = (
        [f"a_long_feature_{at}" for at in range(features)],
        {"required": 1234, "passed": 1230, "waived": 4},
    )
    ops = [f"scaled_grouped_linear_{at}" for at in range(70)]
    waiver = {"op": ops[0], "expires": "2027-03-31", "reason": LONG, "cases": ["a"]}
    texts = (
        "label",
        "backend",
        "device",
        "driver",
        "firmware",
        "toolkit",
        "processor",
        "os",
        "started",
        "kconform",
    )
    return dict.fromkeys(texts, LONG) | {
        "verdict": "fails" if refusals else "conforms",
        "profile": "llm-inference-1",
        "profile_digest": "0" * 16,
        "standard_profile": True,
        "dtype": "bfloat16",
        "features_claimed": names,
        "features_not_claimed": ops,
        "seed": 10**14,
        "libraries": dict.fromkeys(ops, "1.2.3"),
        "ops": 70,
        "cases": cases,
        "parts": dict.fromkeys(["core", *names], cases),
        "waivers": [
            waiver | {"issue": f"https://bugs.example/a/long/path/to/issues/{at}#end"}
            for at in range(waivers)
        ],
        "reduced": {"tf32": ops, "fp8_sums": ops},
        "composed": ops,
        "no_fallback": False,
        "warned_cases": 5,
        "patches": [LONG],
        "stored_cases": 200,
        "shard": None,
        "results_digest": "0" * 16,
        "refusals": [LONG] * refusals,
        "scope": LONG[:150],
    }


@pytest.mark.parametrize(
    ("waivers", "features", "refusals"), [(6, 11, 0), (48, 70, 0), (6, 70, 20), (99, 70, 20)]
)
def test_it_prints_on_one_page_and_fits_a_phone(chromium, tmp_path, waivers, features, refusals):  # noqa: F811
    page = chromium.new_page(viewport={"width": 360, "height": 700})
    page.goto(write_certificate(crowded(waivers, features, refusals), tmp_path, is_alone=True).as_uri())
    text = page.inner_text("main")
    assert "<b>long</b>" in text and (refusals or all(f"/{at}#end" in text for at in range(waivers)))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 1
    page.close()
