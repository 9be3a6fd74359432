// How like an X-ray each DRR is: one workgroup an image. `score.rs` defines the metrics.

struct Settings {
    // Columns and rows.
    size: vec2u,
    floor: f32,
    emphasis: f32,
}

@group(0) @binding(0) var<uniform> settings: Settings;
// (weight, a, b) for each pixel of the X-ray.
@group(0) @binding(1) var<storage> planes: array<vec4f>;
@group(0) @binding(2) var<storage> images: array<f32>;
@group(0) @binding(3) var<storage, read_write> scores: array<f32>;

const THREADS = 256u;
const PATCH = 8u;
const BINS = 16u;
const TINY = 1e-30;
// Shares are summed as whole numbers, for which the order of atomic additions does not matter.
const WHOLE = 2147483648.0;

var<workgroup> partial: array<f32, THREADS>;
var<workgroup> joint: array<atomic<u32>, THREADS>;

fn total(thread: u32, value: f32) -> f32 {
    workgroupBarrier();
    partial[thread] = value;
    for (var half = THREADS / 2; half > 0; half /= 2) {
        workgroupBarrier();
        if thread < half {
            partial[thread] += partial[thread + half];
        }
    }
    workgroupBarrier();
    return partial[0];
}

fn publish(image: u32, thread: u32, share: f32) {
    let score = total(thread, share);
    if thread == 0 {
        scores[image] = score;
    }
}

fn pixels() -> u32 {
    return settings.size.x * settings.size.y;
}

fn value(image: u32, pixel: u32) -> f32 {
    return images[image * pixels() + pixel];
}

// The outermost pixels have no weight, so any finite gradient will do there.
fn gradient(image: u32, pixel: u32) -> vec2f {
    let width = settings.size.x;
    let at = clamp(pixel, width, pixels() - width - 1);
    return vec2f(value(image, at + 1) - value(image, at - 1), value(image, at + width) - value(image, at - width));
}

// The weighted mean and variance.
fn moments(image: u32, thread: u32) -> vec2f {
    var sum = 0.0;
    for (var pixel = thread; pixel < pixels(); pixel += THREADS) {
        sum += planes[pixel].x * value(image, pixel);
    }
    let mean = total(thread, sum);
    sum = 0.0;
    for (var pixel = thread; pixel < pixels(); pixel += THREADS) {
        let deviation = value(image, pixel) - mean;
        sum += planes[pixel].x * deviation * deviation;
    }
    return vec2f(mean, total(thread, sum) + settings.floor + TINY);
}

@compute @workgroup_size(THREADS)
fn gradient_correlation(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let across = settings.size.x / PATCH;
    var score = 0.0;
    for (var index = thread; index < pixels() / (PATCH * PATCH); index += THREADS) {
        let first = (index / across * settings.size.x + index % across) * PATCH;
        var mass = TINY;
        var sum = vec2f(0);
        var energy = 0.0;
        var product = 0.0;
        for (var inner = 0u; inner < PATCH * PATCH; inner++) {
            let pixel = first + inner / PATCH * settings.size.x + inner % PATCH;
            let fixed = planes[pixel];
            let moving = gradient(group.x, pixel);
            mass += fixed.x;
            sum += fixed.x * moving;
            energy += fixed.x * dot(moving, moving);
            product += dot(fixed.yz, moving);
        }
        let variation = max(energy - dot(sum, sum) / mass, 0.0) + settings.floor * mass + TINY;
        let correlation = product * inverseSqrt(variation);
        score += mass * correlation * mix(1.0, abs(correlation), settings.emphasis);
    }
    publish(group.x, thread, score);
}

@compute @workgroup_size(THREADS)
fn gradient_orientation(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    var score = 0.0;
    for (var pixel = thread; pixel < pixels(); pixel += THREADS) {
        let fixed = planes[pixel];
        let moving = gradient(group.x, pixel);
        let along = dot(fixed.yz, moving);
        score += fixed.x * along * abs(along) / (dot(moving, moving) + settings.floor + TINY);
    }
    publish(group.x, thread, score);
}

@compute @workgroup_size(THREADS)
fn ncc(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let spread = moments(group.x, thread);
    var product = 0.0;
    for (var pixel = thread; pixel < pixels(); pixel += THREADS) {
        product += planes[pixel].y * (value(group.x, pixel) - spread.x);
    }
    publish(group.x, thread, product * inverseSqrt(spread.y));
}

fn joint_share(cell: u32) -> f32 {
    return f32(atomicLoad(&joint[cell])) / WHOLE;
}

@compute @workgroup_size(THREADS)
fn mutual_information(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    // Not every driver zeroes this for each workgroup.
    atomicStore(&joint[thread], 0u);
    let spread = moments(group.x, thread);
    let last = f32(BINS - 1);
    let scale = last / 5.0 * inverseSqrt(spread.y);
    for (var pixel = thread; pixel < pixels(); pixel += THREADS) {
        let position = clamp((value(group.x, pixel) - spread.x) * scale + last / 2.0, 0.0, last);
        let left = min(u32(position), BINS - 2);
        let share = position - f32(left);
        let cell = u32(planes[pixel].y) % BINS * BINS + left;
        let weight = planes[pixel].x * WHOLE;
        atomicAdd(&joint[cell], u32(round(weight * (1.0 - share))));
        atomicAdd(&joint[cell + 1], u32(round(weight * share)));
    }
    workgroupBarrier();
    var row = 0.0;
    var column = 0.0;
    for (var bin = 0u; bin < BINS; bin++) {
        row += joint_share(thread / BINS * BINS + bin);
        column += joint_share(bin * BINS + thread % BINS);
    }
    let share = joint_share(thread);
    publish(group.x, thread, share * log((share + TINY) / (row * column + TINY)));
}
