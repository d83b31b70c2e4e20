from psilink.cli.main import main

main()
