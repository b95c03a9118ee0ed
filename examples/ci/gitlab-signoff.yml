# Copy to .gitlab-ci.yml, and edit the matrix to suit your runners.
# Start the pipeline by hand, and set SEED to the seed that the reviewer chose.
stages: [run, verify]

workflow:
  rules:
    - if: $SEED

variables:
  KCONFORM_SOURCE: . # What pip installs: a checkout of kconform, a wheel or a git address.
  CLAIM: --profile llm-inference-1 # With any --feature NAME, --dtype DTYPE or --suite DIR.
  SHARDS: "2"

run:
  stage: run
  # Each runner is tagged with its label, and its default image holds the vendor's torch.
  tags: [$LABEL]
  parallel:
    matrix:
      - {LABEL: h100, BACKEND: cuda, SHARD: ["1", "2"]}
      - {LABEL: ascend-910b, BACKEND: npu, SHARD: ["1", "2"]}
  before_script:
    - python3 -m venv --system-site-packages .ci-venv
    - . .ci-venv/bin/activate
    - pip install "$KCONFORM_SOURCE"
  script:
    - kconform run $CLAIM --seed "$SEED" --backend "$BACKEND" --label "$LABEL"
      --shard "$SHARD/$SHARDS" --out "package/$LABEL-$SHARD"
  artifacts:
    when: always
    paths: [package/*/*.jsonl, package/*/outputs/]

verify:
  stage: verify
  when: always
  image: python:3.12
  before_script:
    - pip install "$KCONFORM_SOURCE"
  script:
    - kconform verify package $CLAIM --seed "$SEED" --out package
  artifacts:
    when: always
    expose_as: Sign-off package
    paths: [package/]
