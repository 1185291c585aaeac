"""Running a formula on named sizes, and the tree of conditions that comes out."""
