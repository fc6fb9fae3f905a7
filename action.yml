name: admission-gateway
description: Check Kubernetes admission policies, run their tests, and review manifests against them, with no cluster.
branding: {icon: shield, color: blue}

inputs:
  check:
    description: The arguments of `admission-gateway check`. Without any, it does not run.
  test:
    description: The arguments of `admission-gateway test`. Without any, it does not run.
  review:
    description: The arguments of `admission-gateway review`. Without any, it does not run.
  sarif:
    description: A file to which the review's findings are also written, for code scanning.

runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
      # Inputs are passed as variables, so that the shell never reads them as code.
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
        INPUT_CHECK: ${{ inputs.check }}
        INPUT_TEST: ${{ inputs.test }}
        INPUT_REVIEW: ${{ inputs.review }}
        INPUT_SARIF: ${{ inputs.sarif }}
