from kpibook.runner.jobs import main

main()
