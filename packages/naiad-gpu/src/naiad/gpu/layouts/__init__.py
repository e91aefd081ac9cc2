"""Where the elements of a tile live: in threads' registers, or in shared memory.

Every size is a power of two here, so an element's row-major index is a vector of bits, and each
placement is a linear map over GF(2).
"""
