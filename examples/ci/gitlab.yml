# Copy to .gitlab-ci.yml, and edit the matrix to suit your runners.
stages: [run, report]

variables:
  KCONFORM_SOURCE: . # What pip installs: a checkout of kconform, a wheel or a git address.
  RUN_OPTIONS: --level standard # Such as --suite DIR or --op NAME.
  SHARDS: "2"

run:
  stage: run
  # Each runner is tagged with its label, and its default image holds the vendor's torch.
  tags: [$LABEL]
  parallel:
    matrix:
      - {LABEL: cpu, BACKEND: cpu, SHARD: ["1", "2"]}
      - {LABEL: h100, BACKEND: cuda, SHARD: ["1", "2"]}
      - {LABEL: ascend-910b, BACKEND: npu, SHARD: ["1", "2"]}
      - {LABEL: mlu590, BACKEND: mlu, SHARD: ["1", "2"]}
  before_script:
    - python3 -m venv --system-site-packages .ci-venv
    - . .ci-venv/bin/activate
    - pip install "$KCONFORM_SOURCE"
  script:
    - kconform run --backend "$BACKEND" --label "$LABEL" --shard "$SHARD/$SHARDS"
      --out "results/$LABEL-$SHARD" $RUN_OPTIONS
  artifacts:
    when: always
    paths: [results/*/*.jsonl]

report:
  stage: report
  when: always
  image: python:3.12
  before_script:
    - pip install "$KCONFORM_SOURCE"
    # The baseline is the default branch's last green run. Set NEW_BASELINE to compare with nothing.
    - |
      if [ -z "$NEW_BASELINE" ] && curl --fail --silent --location --output baseline.zip \
        "$CI_API_V4_URL/projects/$CI_PROJECT_ID/jobs/artifacts/$CI_DEFAULT_BRANCH/download?job=report&job_token=$CI_JOB_TOKEN"
      then python3 -m zipfile -e baseline.zip baseline
      else echo "There is no baseline, so nothing is compared."
      fi
  script:
    - |
      status=0
      if [ -d baseline ]; then
        kconform report results --out report --baseline baseline || status=$?
        kconform diff baseline results --html report/diff.html || status=$?
      else
        kconform report results --out report || status=$?
      fi
      exit "$status"
  artifacts:
    when: always
    expose_as: Conformance report
    paths: [report/, results/]
    reports:
      junit: report/junit.xml
