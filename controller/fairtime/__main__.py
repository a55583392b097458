from fairtime.commands.app import main

main()
