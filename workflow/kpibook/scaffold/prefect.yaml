# Fill in the three values in capitals, and run: prefect deploy --name daily
name: kpibook

# The Dockerfile puts the flow here. The flow clones the working folder itself.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /opt/prefect

deployments:
  - name: daily
    entrypoint: update_flow.py:update
    schedule:
      cron: "0 12 * * *"
      timezone: UTC
    parameters:
      repository: HTTPS_URL_OF_THIS_REPOSITORY
      # Each environment variable, and the name of the Secret block that holds it. Add the keys that
      # config.yaml names, and KPIBOOK_WEBHOOK_URL. Leave out any that the task already has.
      # Do not put secrets in job_variables, which Prefect shows as plain text.
      secrets:
        GH_PAT: gh-pat
    work_pool:
      name: YOUR_ECS_WORK_POOL
      job_variables:
        image: YOUR_IMAGE
        cpu: 2048
        memory: 8192
