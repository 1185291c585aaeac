"""Broadcast on an Ascend 950 vector core (architecture 3510).

Leaves and counts follow the device code in Huawei's CANN graph-autofusion, commit 8d0b4fb.
Read in this order: `shape`, `leaves`, `selector`, `instructions`, `counts`, `limits`, `cost`.
"""
