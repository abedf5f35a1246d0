from jaxdsa.cli import main

main()
