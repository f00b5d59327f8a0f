from kernelmethods.cli import main

main()
