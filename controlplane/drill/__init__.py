"""`controlplane drill`: run sessions in a scratch installation, break it, and judge what came of them."""
