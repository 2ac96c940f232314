# Proposes a fix for an issue, as a patch. The job has no permission to write anything.
# It expects a copy of Remit's source in vendor/remit.
on:
  issues:
    types: [labeled]
permissions:
  contents: read
jobs:
  propose:
    if: github.event.label.name == 'remit'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: remit
        uses: ./vendor/remit/packaging/action
        with:
          prompt: "Fix this issue: ${{ github.event.issue.title }} ${{ github.event.issue.body }}"
          allow: edit,bash
          max-cost: 2
          patch: ${{ runner.temp }}/fix.patch
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - uses: actions/upload-artifact@v4
        with:
          path: |
            ${{ runner.temp }}/fix.patch
            ${{ steps.remit.outputs.review }}
