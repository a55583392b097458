from fairtime.cli.app import main

main()
