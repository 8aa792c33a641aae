# GitLab CI. Save it as .gitlab-ci.yml in the repository of your workflow folder, and add a weekly schedule.
# requirements.txt installs traingate and what your trainer needs.
traingate:
  image: python:3.11
  timeout: 6h
  # Two builds of one branch would each save an archive that lacks the other.
  resource_group: traingate-$CI_COMMIT_REF_SLUG
  variables:
    TIER: quick
    # In the package registry, since a cache may vanish.
    ARCHIVE_URL: $CI_API_V4_URL/projects/$CI_PROJECT_ID/packages/generic/traingate/1.0.0/archive.tgz
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
      variables:
        TIER: weekly
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  before_script:
    - pip install -r requirements.txt
  script:
    - |
      answer=$(curl -sSL --header "JOB-TOKEN: $CI_JOB_TOKEN" -o archive.tgz -w '%{http_code}' "$ARCHIVE_URL")
      case $answer in
        200) tar -xzf archive.tgz ;;
        404) mkdir -p archive ;;
        *) echo "The archive could not be fetched: HTTP $answer"; exit 2 ;;
      esac
    - status=0; traingate run --tier "$TIER" --deadline 5h || status=$?
    - mkdir -p published
    - cp results/latest/junit.xml results/latest/report.html results/latest/summary.json results/latest/summary.md published/
    # Failed builds too, since they date a failure. Merge requests only read the history.
    - |
      if [ "${CI_COMMIT_BRANCH:-}" = "$CI_DEFAULT_BRANCH" ]; then
        tar -czf archive.tgz archive
        curl -sS --fail --header "JOB-TOKEN: $CI_JOB_TOKEN" --upload-file archive.tgz "$ARCHIVE_URL"
      fi
    - exit $status
  artifacts:
    when: always
    expose_as: traingate report
    paths: [published/report.html, published/summary.md, published/summary.json]
    reports:
      junit: published/junit.xml
