"""The design report, which plans an Ascend kernel for one matmul request.

`request` reads what the user asks for, and `library` reads what the kernel library covers.
`branches` divides the requested shapes into classes, and `choices` finds a tiling for each class.
`routing` decides whether the library can build the kernel. `report` writes all this as Markdown.
"""
