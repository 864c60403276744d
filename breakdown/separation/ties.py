"""Exact ties inside compiled code, by arithmetic modulo primes.

A determinant is zero if it vanishes modulo primes whose product exceeds its greatest possible size.
"""

from itertools import count, islice

import numpy as np
from flint import fmpz

from breakdown.arrays import Ints
from breakdown.compiling import compiled
from breakdown.separation.exact import Integers

_PRIME_BITS = 28
"""The primes lie just above 2²⁸, so that dozens of products add up within 63 bits."""


def residues_of(integers: Integers, greatest: int) -> tuple[Ints, Ints]:
    """Enough primes for minors up to `greatest`, and the matrix modulo each."""
    primes = (number for number in count(2**_PRIME_BITS + 1, 2) if fmpz(number).is_prime())
    enough = list(islice(primes, greatest.bit_length() // _PRIME_BITS + 1))
    return np.array(enough), np.array([integers % prime for prime in enough], dtype=np.int64)


@compiled()
def find_normals(primes: Ints, residues: Ints, chosen: Ints, normals: Ints) -> bool:
    """Whether the d − 2 chosen points are independent.

    Leaves two vectors orthogonal to them in `normals[k, :2]`, or zeros where the points are
    dependent modulo prime k, since every determinant that includes them then vanishes too.
    """
    d = residues.shape[2]
    independent = False
    for k in range(len(primes)):
        prime, basis, left = primes[k], normals[k], d
        for i in range(d):
            for j in range(d):
                basis[i, j] = i == j
        for point in chosen:
            pivot, lead = -1, 0
            for i in range(left):
                dot = _dot(basis[i], residues[k, point], prime)
                if dot and pivot < 0:
                    pivot, lead = i, dot
                elif dot:
                    for j in range(d):
                        basis[i, j] = (basis[i, j] * lead - basis[pivot, j] * dot) % prime
            if pivot < 0:
                break
            left -= 1
            for j in range(d):
                basis[pivot, j] = basis[left, j]
        independent = independent or left == 2
        if left != 2:
            for j in range(d):
                basis[0, j] = basis[1, j] = 0
    return independent


@compiled()
def on_every_hyperplane(primes: Ints, residues: Ints, normals: Ints, point: int) -> bool:
    for k in range(len(primes)):
        for normal in range(2):
            if _dot(normals[k, normal], residues[k, point], primes[k]):
                return False
    return True


@compiled()
def on_one_hyperplane(primes: Ints, residues: Ints, normals: Ints, first: int, second: int) -> bool:
    for k in range(len(primes)):
        u1 = v1 = u2 = v2 = 0
        for j in range(residues.shape[2]):
            g, h = normals[k, 0, j], normals[k, 1, j]
            u1, v1 = u1 + g * residues[k, first, j], v1 + h * residues[k, first, j]
            u2, v2 = u2 + g * residues[k, second, j], v2 + h * residues[k, second, j]
        prime = primes[k]
        if ((u1 % prime) * (v2 % prime) - (u2 % prime) * (v1 % prime)) % prime:
            return False
    return True


@compiled()
def _dot(left: Ints, right: Ints, prime: int) -> int:
    total = 0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total % prime
