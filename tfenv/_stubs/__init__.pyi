"""Types of the submodules of tfenv._native."""
