"""The competition: the same results, written as well as we can without tilewright."""
