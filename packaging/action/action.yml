name: Remit
description: Runs one prompt in the checkout. Its commands are confined, and never see the job's variables.
inputs:
  prompt:
    description: What to do.
    required: true
  model:
    description: PROVIDER/MODEL. By default, that of the key in the step's `env`.
  allow:
    description: What the agent may do besides read, such as `edit,bash`.
  deny:
    description: What it may never do, such as `read=private`.
  max-cost:
    description: The most that it may spend, in US dollars.
  output-schema:
    description: A file with a JSON Schema that the answer must satisfy.
  patch:
    description: A file to write the changes to. The checkout then stays as it is.
  binary:
    description: The path of a built `remit`. Without it one is built, which takes many minutes.
outputs:
  answer:
    description: The agent's answer. A model wrote it, so pass it on through `env`, never inside a script.
    value: ${{ steps.remit.outputs.answer }}
  status:
    description: How the run ended, such as `completed` or `needs_approval`.
    value: ${{ steps.remit.outputs.status }}
  review:
    description: The path of a page that shows what every agent did.
    value: ${{ steps.remit.outputs.review }}
runs:
  using: composite
  steps:
    - id: remit
      shell: bash
      run: '"$GITHUB_ACTION_PATH/run"'
      env:
        INPUT_PROMPT: ${{ inputs.prompt }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_ALLOW: ${{ inputs.allow }}
        INPUT_DENY: ${{ inputs.deny }}
        INPUT_MAX_COST: ${{ inputs.max-cost }}
        INPUT_OUTPUT_SCHEMA: ${{ inputs.output-schema }}
        INPUT_PATCH: ${{ inputs.patch }}
        INPUT_BINARY: ${{ inputs.binary }}
