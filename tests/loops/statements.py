"""The statements that generated programs are made of, and the registers that they work on.

Each register keeps one shape throughout a program. So any statement may follow any other, and any
may be deleted from a program that fails. In a statement, `A` stands for any of `a`, `b` and `c`.
"""

# Each letter is an axis: B is the batch, T the trips, H the units, K the width of the input, V the
# vocabulary, and D twice H. In a statement, J is a third of H, P is a list of H indices below H,
# and F is the type of the floats. `z`, `w` and `n` are variables of shapes [H], [H, H] and [].
FLOATS = {
    **{"a": "BH", "b": "BH", "c": "BH", "p": "BK", "r": "B1", "v": "H", "m": "HH", "s": ""},
    **{"Y": "TBH", "X": "TBK", "S": "T"},
    **{"U": "HH", "W": "KH", "Q": "HK", "G": "HD", "E": "VH", "u": "H", "M": "3HH"},
}
INTEGERS = {"i": "B", "I": "TB", "L": "B"}  # L has the rows' lengths, and the others have words
AXES = FLOATS | INTEGERS
ASSIGNABLE = "abcprvmsiY"
WEIGHTS = "UWQGEu"

# Statements may call these.
HELPERS = """
def norm(x):
    x = x - x.mean(1, keepdims=True)
    return x * gy.rsqrt(gy.square(x).mean(1, keepdims=True) + 0.5)

def unit(x):
    return x / gy.sqrt(gy.square(x).sum(1, keepdims=True))

def gate(both, h):
    keep, new = gy.split(both, 2, 1)
    return gy.sigmoid(keep) * h + (1 - gy.sigmoid(keep)) * gy.tanh(new)

def present(lengths, x):
    return gy.sequence_mask(lengths, x.shape[0]).T

def masked(x, lengths):
    return gy.where(present(lengths, x)[:, :, None], x, 0)

def turned(x):
    return gy.swapaxes(x, 0, 1)

def dense(x):
    return x.to_dense() if isinstance(x, gy.IndexedSlices) else x
"""


def lines(text):
    return text.strip().splitlines()


# How a cell begins. Each has a product of its input, which can be lifted out of the loop, and
# weights whose gradients can be sunk behind it.
OPENINGS = lines("""
a = gy.tanh(p @ W + a @ U + u)
a = gate(gy.concat([p @ W, b @ U], 1) + a @ G, a)
a = gy.tanh(gy.gather(E, i) @ U + a @ m)
a = gy.tanh(p @ W + a)
a = gy.tanh(a @ U + b)
a = gy.tanh(gy.sin(p) @ Q.T + a @ U.T)
a = gy.tanh(gy.concat([p, a], 1) @ gy.concat([W, U], 0) + u)
a = gate(gy.concat([a, gy.gather(E, i), b], 1) @ gy.tile(G, 3, 0), a)
b = p @ W + u
""")

# These have no value or no slope where the input is zero, so padding must never reach them.
SINGULAR_OPENINGS = lines("""
a = gy.tanh(unit(p @ W) + a @ U)
a = gy.tanh(unit(p) @ W + a @ U.T)
a = gy.tanh(a @ U * gy.log(gy.square(p).sum(1, keepdims=True)) * 0.2 + p @ W)
a = gy.tanh(gy.sqrt(gy.square(p @ W).sum(1, keepdims=True)) * u + a)
""")

# Products, with the weight in each of the forms that sinking has to see through. Where the batch
# has as many rows as the cell has units, the turned ones invite a pass to take the wrong axis.
PRODUCTS = lines("""
A = gy.tanh(A @ U + A)
A = gy.tanh(p @ W + A @ U + u)
A = p @ W + u
A = p @ Q.T
A = A @ U
A = A @ m
A = A @ U.T
A = (U @ A.T).T
A = (W.T @ p.T).T
A = gy.tanh(U.T @ A.T + A.T).T
A = A @ (U * m)
A = A @ (U * s)
A = A @ (U + m.T) * 0.5
A = A @ U[::-1]
A = A @ (U / (2 + s * s))
A = A @ gy.where(m > 0, U, 0)
A = A @ G[:, :H]
A = A @ G[:, H:] + v
A = (A @ G)[:, J:J + H]
A = (gy.concat([A, A], 1) @ G.T)[:, ::-1]
A = A @ M[1]
A = A @ U + A @ m
A = A - A @ U * 0.3
A = gy.tanh(gy.concat([p, A], 1) @ gy.concat([W, U], 0))
""")

# Where a loop leaves c alone, these products are hoisted out of it, and keep the batch's rows.
PRODUCTS += lines("""
A = gy.tanh(A + c @ U)
A = (U @ c.T).T @ U + A @ m
A = gy.tanh((U.T @ c.T).T @ U.T + A)
A = A @ U + gy.tanh(m @ c.T).T @ U
""")

# In these, a row of the result depends only on the same row of each operand.
ROW_WISE = PRODUCTS + lines("""
A = A
A = -A
A = A + u
A = A + r
A = (A + A) * 0.5
A = A * gy.sigmoid(A)
A = gy.tanh(A * A)
A = A - gy.tanh(A)
A = A + gy.tanh(A) * 0.1
A = A + A @ U * 0.1
A = gy.sin(A) * A
A = gy.tanh(A) * v
A = A * gy.tanh(r)
A = A * gy.cos(s)
A = A / (1 + gy.square(A))
A = gy.softmax(A)
A = gy.log_softmax(gy.tanh(A)) * 0.2
A = gy.softplus(A) - 0.7
A = gy.exp(-gy.square(A))
A = gy.sqrt(1 + gy.square(A)) - 1
A = gy.log(1 + gy.square(A))
A = gy.erf(A)
A = A - A.mean(1, keepdims=True)
A = norm(A) * v
A = gate(A @ G, A)
A = gate(A @ G + gy.concat([A, A], 1), A)
A = A[:, ::-1]
A = gy.concat([A[:, J:], A[:, :J]], 1)
A = gy.pad(A[:, J:], 0, J, 1)
A = gy.stack([A, A], 1).mean(1)
A = gy.stack([A, A], 2).reshape(B, 2 * H)[:, H:]
A = gy.stack([A, A], 1).transpose(0, 2, 1).reshape(B, 2 * H)[:, ::2]
A = (gy.stack([A, A], 1) @ U)[:, 1]
A = (gy.tanh(A)[:, None, :] @ (A[:, :, None] * v[:1]))[:, 0] / H + A
A = gy.broadcast_to(v, (B, H))
A = gy.broadcast_to(r, (B, H))
A = gy.zeros_like(A)
A = gy.gather(E, i)
A = gy.gather(E, i) @ U + A
A = gy.gather(A, P, 1)
A = gy.one_hot(i, V, F) @ E
A = gy.where(i[:, None] % 2 == 0, A, A)
A = A * (i[:, None] % 3 == 0).astype(F)
A = (A * (i[:, None] % 4 == 0).astype(F)) @ U
A = gy.cumsum(A, 1) / H
A = gy.update_slice(A, 0, A[:, J:], 1)
A = gy.relu(A)
A = gy.maximum(A, v)
A = gy.clip(A, -0.7, 0.9)
A = gy.where(A > 0.123, A, A * 0.1)
A = gy.stop_gradient(A) * gy.tanh(A)
A = A.astype(np.float64).astype(F)
p = A @ Q
p = p + A @ Q * 0.1
p = gy.tanh(A @ W.T + p)
p = p * gy.tanh(r)
p = gy.sin(p)
p = p[:, ::-1]
r = A.mean(1, keepdims=True)
r = A.max(1, keepdims=True)
r = (A * gy.tanh(A)).sum(1, keepdims=True) / H
r = A @ v[:, None] / H
r = A[:, J:J + 1]
r = gy.logsumexp(p, 1, keepdims=True) * 0.2
r = r + gy.tanh(A)[:, :1]
r = gy.tanh(r * s)
r = gy.gather_along(A, i[:, None] % H, 1)
i = (i * 3 + 1) % V
""")

# A draw mixes no rows, but what a row draws depends on its place in the batch.
DRAW = "A = A * (0.9 + 0.1 * gy.random_uniform((B, H), F))"

# These tie the rows to each other, or change a weight, so a pass has to leave their loop alone.
MIXING = lines("""
A = A - A.mean(0)
A = A[::-1]
A = A + A[0]
A = gy.concat([A[1:], A[:1]], 0)
A = gy.cumsum(A, 0) / 30
A = gy.softmax(A, 0)
A = gy.gather(A, i % B)
A = gy.softmax(A @ A.T / H) @ A
A = A.T.reshape(B, H)
A = A.reshape(H, B).T
A = gy.scatter_add(A, i % B, gy.tanh(A) * 0.2)
A = gy.update_slice(A, 0, A[-1:])
A = A * gy.tanh(A.mean())
A = A @ gy.tanh(A.T @ A / 50) / H
A = A + gy.gather(E, i[0])
A = A @ gy.gather(M, i[0] % 3)
A = A + z
A = A * gy.tanh(z.read())
A = A @ w
A = gy.tanh(A @ w.T + A)
v = A.mean(0)
v = A[-1]
v = v + A.sum(0) * 0.02
v = v - (gy.tanh(A) * A).sum(0) * 0.01
v = gy.tanh(U @ v)
v = gy.tanh(v @ m + u)
v = (U @ v[:, None])[:, 0]
v = v * gy.cos(s)
v = v[::-1]
v = m.mean(0)
v = gy.diagonal(m) + v
v = gy.gather(E, i[0])
m = m.T
m = m + U * 0.02
m = m * 0.9 + U * 0.1
m = gy.tanh(m @ U)
m = m + A.T @ A * (0.002 / H)
m = m - gy.tanh(A).T @ A * (0.003 / H)
m = m + (A.T @ A).T * U * 0.002
m = m + (A.T @ A) @ U * (0.002 / H)
m = m + v[:, None] * u * (0.05 / H)
m = gy.update_slice(m, 0, (A.T @ A)[J:] * (0.01 / H))
s = A[0, 0]
s = s + 0.1
s = s + A.mean()
s = s - r.mean()
s = s + gy.square(gy.tanh(A)).mean() * 0.1
s = s + 0.1 * gy.cross_entropy(A, i % H)
s = gy.tanh(s * 1.1 + 0.1)
s = gy.sin(v.sum() / H + s)
z.assign(gy.tanh(z + A.mean(0)))
z.assign_add(gy.tanh(v) * 0.1)
w.assign(w * 0.9 + U * 0.1)
n.assign_add(1)
""")

# These read the trip counter, so they stand only in loops.
COUNTING = lines("""
A = A * gy.cos(gy.trip().astype(F))
A = A @ gy.gather(M, gy.trip() % 3)
A = gy.where(gy.trip() % 2 == 0, A, A)
A = A + gy.gather(E, gy.trip() % V)
s = gy.sin(gy.trip().astype(F) + s)
""")

# These work on all trips at once, before and after the loops.
SEQUENCES = lines("""
Y = gy.tanh(Y @ U)
Y = X @ W + u
Y = Y @ U.T + v
Y = (Y.reshape(T * B, H) @ U).reshape(T, B, H)
Y = Y[::-1]
Y = Y[:, ::-1]
Y = Y * gy.tanh(a)
Y = Y * (I[:, :, None] % 2).astype(F)
Y = gy.gather(E, I)
Y = gy.cumsum(Y, 0) * 0.1
A = Y.sum(0) * 0.1
v = Y.sum((0, 1)) * 0.01
m = m + Y.reshape(T * B, H).T @ gy.tanh(Y).reshape(T * B, H) * (0.001 / H)
""")

# Rows of a table repeat in these, so a product of them can be taken of the table instead.
LOOKUPS = lines("""
Y = gy.tanh(gy.gather(E, I) @ U + Y)
Y = turned(gy.gather(E, I.T) @ m) + Y * 0.5
Y = turned(gy.gather(E, I.T)) @ U.T * gy.tanh(Y)
Y = gy.gather(E, I)[::-1] @ U - Y * 0.5
Y = gy.gather(gy.tanh(E), I % 2) @ U + Y * 0.5
Y = gy.gather(M[0], I % H) @ U * gy.cos(Y)
Y = gy.gather(E, gy.stack([I, I[::-1]], 2)).reshape(T, B, 2 * H) @ G.T + Y * 0.5
Y = Y + gy.gather(E, I) * gy.tanh(gy.gather(E, I) @ U)
m = m + gy.gather(E, I.reshape(T * B)).T @ gy.tanh(Y).reshape(T * B, H) * (0.001 / H)
m = gy.scatter_add(m, I.reshape(T * B) % H, gy.tanh(Y).reshape(T * B, H) @ U * (0.001 / H))
""")

# Nothing reads the padding of some work in these, which can then be done on packed rows. A few only
# look so: they move the rows or the mask, or read the padding after all.
MASKED = lines("""
Y = masked(gy.tanh(Y @ U + u), L)
Y = masked(Y @ U, L) @ m + Y * 0.5
Y = masked(gy.softmax(X @ W + Y), L)
Y = masked(gy.tanh(gy.gather(E, I) @ U + Y), L)
Y = masked(gy.concat([Y, X], 2) @ gy.concat([U, W], 0), L)
Y = masked(Y @ U + a, L)
Y = masked(Y @ U * S[:, None, None], L)
Y = masked(Y @ U, L[::-1])
Y = masked((Y @ U)[::-1], L)
Y = masked(Y @ U, L)[:, ::-1] @ m
Y = masked(gy.cumsum((Y @ U)[::-1], 0) * 0.1, L)
Y = masked(Y @ U, L) + gy.tanh(Y @ U)
Y = turned(gy.where(gy.sequence_mask(L, T)[:, :, None], turned(Y) @ U, 0) @ m)
Y = gy.where((gy.arange(T)[:, None] < 2 * L - 3)[:, :, None], Y @ U, 0)
Y = gy.reverse_sequence(Y, L, batch_axis=1, time_axis=0) @ U
A = gy.sequence_mean(turned(Y @ U), L)
v = v + masked(gy.tanh(Y @ U), L).sum((0, 1)) * 0.01
s = s + gy.cross_entropy(Y @ E.T, I, mask=present(L, Y))
s = s + gy.cross_entropy(turned(Y) @ U + u, I.T % H, mask=gy.sequence_mask(L, T))
s = s + gy.squared_error(Y @ Q, X, mask=present(L, Y))
""")

# Folds, products and views along each axis. Neighbours can run in parts of an axis that they all
# keep, and a fold or a product across that axis leaves a result for each part.
TENSORS = lines("""
Y = gy.softmax(Y) * 2 + Y * 0.5
Y = gy.softmax(Y, 1) + gy.sin(Y)
Y = Y - Y.mean(2, keepdims=True) * v
Y = Y - Y.mean(1, keepdims=True)
Y = Y - gy.tanh(Y.sum(0) * 0.1)
Y = Y * gy.tanh(gy.square(Y).sum((0, 1)) * 0.01)
Y = Y * gy.tanh(Y.sum((0, 2), keepdims=True) * 0.01)
Y = Y - Y.max(2, keepdims=True) * 0.3
Y = Y + (I[:, :, None] % 3 == 0).sum(1, keepdims=True).astype(F) / B
Y = Y * (0.9 + 0.1 * gy.random_uniform((T, B, H), F))
Y = norm(Y.reshape(T * B, H)).reshape(T, B, H)
Y = norm(Y.reshape(T, B * H)).reshape(T, B, H)
Y = gy.sin(Y.reshape(T * B * H))[::-1].reshape(T, B, H)
Y = gy.tanh(turned(Y)).reshape(T, B, H)
Y = gy.tanh(Y.transpose(2, 0, 1)).transpose(1, 2, 0) * r
Y = gy.tanh(Y @ G)[:, :, :H] * gy.sigmoid(Y @ G)[:, :, H:]
Y = gy.softmax(gy.stack([Y, Y * v], 2), 2)[:, :, 0] + Y * 0.5
Y = gy.tanh(gy.stack([Y, Y[::-1]], 3) * u[:, None]).sum(3)
Y = gy.tanh(Y[None] @ M[:, None]).mean(0)
Y = gy.softmax(Y @ gy.swapaxes(Y, 1, 2) / H) @ Y
Y = gy.convolve(Y, M, padding="same")
Y = gy.concat([gy.sin(Y[:, :, J:]), Y[:, :, :J]], 2)
Y = gy.update_slice(Y, 0, gy.tanh(Y[:, :, J:]), 2)
Y = gy.gather(gy.tanh(Y), P, 2)
Y = gy.gather(Y, i % B, 1)
Y = gy.scatter_add(Y, P, gy.tanh(Y) * 0.1, 2)
Y = Y + gy.gather_along(gy.log_softmax(Y), I[:, :, None] % H, 2) * 0.1
A = gy.tanh(Y * A).sum(0) * 0.1
s = s + gy.square(gy.tanh(Y @ U)).sum() * 1e-4
w.assign_add(gy.tanh(Y).reshape(T * B, H).T @ Y.reshape(T * B, H) * (0.001 / H))
z.assign(z * 0.9 + gy.tanh(Y @ w + z).sum((0, 1)) * 0.001)
""")

# Views, swaps and writes, which go wrong if memory is used again while something still reads it.
VIEWS = lines("""
A = A
A = gy.sin(A)
A = A[::-1]
A = A[:, ::-1]
A = A.T.reshape(B, H)
A = A.reshape(H, B).T
A = A + A[::-1]
A = A * 0.5 + A[:, ::-1] * 0.5
A = A - A[0]
A = A - A[:, :1]
A = A + A @ U
A = A @ m + A
A = A @ w
A = gy.update_slice(A, 0, A[:, J:], 1)
A = gy.update_slice(A, J, A[:, :H - J], 1)
A = gy.update_slice(A, i[0] % B, A[:1] * 0.7)
A = gy.update_slice(A, 0, A[::-1][1:])
A = gy.scatter_add(A, i % B, A * 0.1)
A = gy.scatter_add(A, P, A * 0.1, 1)
A = gy.concat([A[:, J:], gy.sin(A[:, :J])], 1)
A = gy.concat([gy.sin(A), A], 1)[:, J:J + H]
A = gy.concat([A @ U, A @ m], 1)[:, ::2]
A = gy.broadcast_to(A[0], (B, H))
A = gy.broadcast_to(A[:, :1], (B, H))
A = gy.broadcast_to(z.read(), (B, H))
A = gy.tile(A, 2)[:, J:J + H]
A = gy.gather(A, P, 1)
A = gy.cumsum(A[:, ::-1], 1) / H
A = gy.where(i[:, None] % 2 == 0, A, A[::-1])
A = gy.slice(gy.concat([A, A], 1), i[0] % H, H, 1)
A = gy.pad(A, 1, 0)[:-1].reshape(B, H)
A = gy.stack([A, A])[i[0] % 2]
a, b = b, a
a, b, c = b, c, a
m = U
m = m.T
m = m[::-1]
m = (m + m.T) * 0.5
m = m - m.T * 0.3
m = m + m @ m * 0.1
m = gy.update_slice(m, 0, m.T[J:])
m = w.read()
v = u
v = A[0]
v = m[J]
v = m[:, J]
v = v + v @ m * 0.3
v = z.read()
i = (i[::-1] * 3 + 1) % V
z.assign(A[0])
z.assign(v)
z.assign(z[::-1])
z.update(z[::-1] * 0.1)
w.assign(m)
w.assign(w.T)
w.assign_add(w @ w * 0.05)
w.update(w.T * -0.1)
w.update(gy.IndexedSlices(A * (0.05 / H), i % H, H))
""")
