/* Gyre from C++17: finds a ball's drag and the wind from where its throws land.

   Each flight is a loop that ends when the ball reaches the ground, so its length depends on the
   unknowns. The first half of the file is all that it takes to use owners, lambdas and operators.
 */
#include <gyre/gyre.h>

#include <cmath>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <tuple>
#include <vector>

namespace {

/* ---- Owners, errors, lambdas and operators */

struct Free {
    void operator()(gy_context *p) const { gy_context_free(p); }
    void operator()(gy_optimizer *p) const { gy_optimizer_free(p); }
    void operator()(gy_trace *p) const { gy_trace_free(p); }
    void operator()(gy_program *p) const { gy_program_free(p); }
    void operator()(gy_run *p) const { gy_run_free(p); }
};

template <typename T> using Owner = std::unique_ptr<T, Free>;

void check(gy_context *context, gy_status status) {
    if (status != GY_OK) throw std::runtime_error(gy_context_message(context));
}

/* Every constructor takes its output last. */
template <typename T, typename Constructor, typename... Arguments>
Owner<T> make(gy_context *context, Constructor constructor, Arguments... arguments) {
    T *object = nullptr;
    gy_status status = constructor(arguments..., &object);
    Owner<T> owner(object);
    check(context, status);
    return owner;
}

/* The `gy_fn` that calls one of a tuple of lambdas, which is its `user`. */
template <typename Lambdas, size_t which> gy_value call(gy_trace *t, gy_value x, void *user) {
    try {
        return std::get<which>(*static_cast<Lambdas *>(user))(x);
    } catch (const std::exception &error) {
        return gy_fail(t, error.what());
    }
}

template <typename Condition, typename Body>
gy_value repeat_while(gy_trace *t, gy_value state, Condition condition, Body body) {
    std::tuple lambdas(condition, body);
    using Lambdas = decltype(lambdas);
    return gy_while(t, call<Lambdas, 0>, call<Lambdas, 1>, state, &lambdas, nullptr);
}

template <typename Body> gy_value map(gy_trace *t, gy_value xs, Body body) {
    std::tuple<Body> lambdas(body);
    return gy_map(t, call<decltype(lambdas), 0>, xs, &lambdas, nullptr);
}

gy_value operator+(gy_value a, gy_value b) { return gy_add(a, b); }
gy_value operator-(gy_value a, gy_value b) { return gy_sub(a, b); }
gy_value operator*(gy_value a, gy_value b) { return gy_mul(a, b); }
gy_value operator/(gy_value a, gy_value b) { return gy_div(a, b); }
gy_value operator*(double a, gy_value b) { return gy_scalar(gy_trace_of(b), a) * b; }

/* ---- The simulator */

constexpr double gravity = 9.81, tick = 0.02, true_drag = 0.02, true_wind = -3;

/* Where a ball lands that is thrown from a height of 1 with the velocity (u, v). */
gy_value landing(gy_trace *t, gy_value u0, gy_value v0, gy_value drag, gy_value wind) {
    gy_value end = repeat_while(
        t, GY_DICT(t, {"x", gy_scalar(t, 0)}, {"y", gy_scalar(t, 1)}, {"u", u0}, {"v", v0}),
        [&](gy_value ball) { return gy_greater(gy_get(ball, "y"), gy_scalar(t, 0)); },
        [&](gy_value ball) {
            gy_value u = gy_get(ball, "u"), v = gy_get(ball, "v");
            gy_value braking = tick * drag * gy_sqrt(gy_square(u - wind) + gy_square(v));
            u = u - braking * (u - wind);
            v = v - braking * v - gy_scalar(t, tick * gravity);
            return GY_DICT(t, {"x", gy_get(ball, "x") + tick * u},
                           {"y", gy_get(ball, "y") + tick * v}, {"u", u}, {"v", v});
        });
    /* The last tick ends below the ground. Going back along it makes the result continuous. */
    return gy_get(end, "x") - gy_get(end, "y") * gy_get(end, "u") / gy_get(end, "v");
}

/* The same flight in plain C++, standing in for measurements. */
double measure(double u, double v) {
    double x = 0, y = 1;
    while (y > 0) {
        double braking = tick * true_drag * std::hypot(u - true_wind, v);
        u -= braking * (u - true_wind);
        v -= braking * v + tick * gravity;
        x += tick * u;
        y += tick * v;
    }
    return x - y * u / v;
}

bool fit() {
    std::vector<double> us{20, 15, 5, -10, -25, 8}, vs{5, 15, 20, 12, 8, 3}, distances;
    for (size_t i = 0; i < us.size(); i++) distances.push_back(measure(us[i], vs[i]));

    auto owner = make<gy_context>(nullptr, gy_context_new, nullptr);
    gy_context *context = owner.get();
    constexpr int steps = 600;
    auto schedule = gy_options<gy_optimizer_options>();
    schedule.decay = GY_DECAY_COSINE;
    schedule.decay_steps = steps;
    auto adam =
        make<gy_optimizer>(context, gy_optimizer_new, context, "adam", GY_ADAM, 0.1, &schedule);

    auto trace = make<gy_trace>(context, gy_trace_new, context, nullptr);
    gy_trace *t = trace.get();
    auto constant = [&](std::vector<double> &v) {
        return gy_constant(t, {GY_F64, GY_SHAPE(v.size()), v.data()});
    };
    auto unknown = [&](const char *name) {
        return gy_read(t, gy_parameter(t, name, GY_F64, GY_SCALAR, nullptr));
    };
    gy_value drag = 0.1 * gy_exp(unknown("log_drag")), wind = unknown("wind");
    gy_value landed = map(t, GY_TUPLE(t, constant(us), constant(vs)), [&](gy_value velocity) {
        return landing(t, gy_at(velocity, 0), gy_at(velocity, 1), drag, wind);
    });
    gy_minimize(adam.get(), gy_reduce_mean(gy_square(landed - constant(distances)), GY_AXES(0)));

    gy_value results = GY_DICT(t, {"drag", drag}, {"wind", wind});
    auto program = make<gy_program>(context, gy_compile, t, results, nullptr);
    auto run = make<gy_run>(context, gy_run_new, program.get());
    for (int step = 0; step < steps; step++) check(context, gy_run_call(run.get()));

    double found_drag = gy_run_number(run.get(), "drag");
    double found_wind = gy_run_number(run.get(), "wind");
    std::printf("drag %.5f (truly %g), wind %.3f (truly %g)\n", found_drag, true_drag, found_wind,
                true_wind);
    return std::abs(found_drag - true_drag) < 1e-5 && std::abs(found_wind - true_wind) < 1e-3;
}

} // namespace

int main() {
    try {
        return fit() ? 0 : 1;
    } catch (const std::exception &error) {
        (void)std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
