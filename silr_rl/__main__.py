from silr_rl.cli import main

main()
