from recloser.cli import main

main()
