import gyre as gy

def miss(rate):
    return (gy.while_loop(lambda x: x < 100, lambda x: x * rate, 1.0) - 110) ** 2

slope, rate = gy.function(gy.grad(miss)), 2.0
for _ in range(50):
    rate -= 2e-6 * slope(rate)
assert f"{rate:.4f}" == "1.9572"
