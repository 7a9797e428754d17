from cwsxlnet.cli.main import main

main()
