name: Storage

on:
  pull_request:
  push:
    branches: [main]
    paths: [failover.json]

permissions:
  contents: read

env:
  MIRRORDECK_URL: ${{ vars.MIRRORDECK_URL }}
  MIRRORDECK_PACKAGE: ${{ vars.MIRRORDECK_PACKAGE }}

jobs:
  # On a pull request: would its Terraform plan lose data?
  tfcheck:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: pipx install "$MIRRORDECK_PACKAGE"
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.GOOGLE_IDENTITY_PROVIDER }}
      - uses: hashicorp/setup-terraform@v3
        with:
          terraform_wrapper: false
      - name: Plan
        run: |
          terraform init -input=false
          terraform plan -input=false -out=tfplan
          terraform show -json tfplan > plan.json
      - name: Refuse a plan that would lose data
        env:
          MIRRORDECK_TOKEN: ${{ secrets.MIRRORDECK_CHECK_TOKEN }}
        run: mirrordeck tfcheck plan.json

  # On a pull request that changes failover.json: what would it do, and does a check block it?
  preview:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      - run: pipx install "$MIRRORDECK_PACKAGE"
      - name: Preview the request
        env:
          MIRRORDECK_TOKEN: ${{ secrets.MIRRORDECK_CHECK_TOKEN }}
        run: |
          if [ -f failover.json ] && ! git diff --quiet HEAD^ HEAD -- failover.json; then
            mirrordeck request --file failover.json --preview
          fi

  # Once it is merged: file it, and wait for the approvers and the job.
  request:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: failover
    timeout-minutes: 130
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: pipx install "$MIRRORDECK_PACKAGE"
      - name: File the request and wait
        env:
          MIRRORDECK_TOKEN: ${{ secrets.MIRRORDECK_REQUEST_TOKEN }}
        run: |
          if [ -f failover.json ]; then
            mirrordeck request --file failover.json --idempotency-key "$GITHUB_REPOSITORY@$GITHUB_SHA" --timeout 2h
          fi
