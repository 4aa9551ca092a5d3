from kpibook.runner.relay import main

main()
