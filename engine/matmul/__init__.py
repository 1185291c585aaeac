"""Matmul contracts: what is to be computed. Goldens and design reports both start from one."""
