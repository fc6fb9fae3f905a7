# The program must be on PATH. Each hook looks at everything, since a changed policy concerns unchanged files too.
- id: admission-gateway-check
  name: Check the admission policies
  entry: admission-gateway check
  args: [--strict, --config, gateway.yaml]
  language: system
  files: \.(ya?ml|json)$
  pass_filenames: false
- id: admission-gateway-test
  name: Test the admission policies
  entry: admission-gateway test
  args: [--config, gateway.yaml, .]
  language: system
  files: \.(ya?ml|json)$
  pass_filenames: false
- id: admission-gateway-review
  name: Review manifests against the admission policies
  entry: admission-gateway review
  args: [--config, gateway.yaml, .]
  language: system
  files: \.(ya?ml|json)$
  pass_filenames: false
