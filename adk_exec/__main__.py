from .launcher import main  # type: ignore[import-not-found]  # Installed there from launcher/.

main()
