"""Finding each problem's best candidates, and listing its tilings."""
