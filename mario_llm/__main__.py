from mario_llm.cli.main import main

main()
