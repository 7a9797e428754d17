from cwsxlnet.launcher.cli import main

main()
