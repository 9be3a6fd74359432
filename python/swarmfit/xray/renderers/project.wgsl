// Line integrals: one ray a pixel, with one filtered sample in each slice that it crosses.

struct Scene {
    // From a step in texels to millimetres, times the attenuation of a texel that holds 1.
    world_from_texel: mat3x3f,
    // Columns and rows.
    size: vec2u,
}

// In texels of the bordered texture.
struct Rays {
    source: vec3f,
    corner: vec3f,
    per_column: vec3f,
    per_row: vec3f,
}

@group(0) @binding(0) var<uniform> scene: Scene;
@group(0) @binding(1) var<storage> cameras: array<Rays>;
@group(0) @binding(2) var volume: texture_3d<f32>;
@group(0) @binding(3) var linear: sampler;
@group(0) @binding(4) var<storage, read_write> images: array<f32>;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= scene.size) {
        return;
    }
    let rays = cameras[id.z];
    let direction = rays.corner + f32(id.x) * rays.per_column + f32(id.y) * rays.per_row;
    let speed = abs(direction);
    var across = vec3f(0, 0, 1);
    if speed.x >= max(speed.y, speed.z) {
        across = vec3f(1, 0, 0);
    } else if speed.y >= speed.z {
        across = vec3f(0, 1, 0);
    }
    // From one slice to the next. No component is 0, so that the clipping below has no NaN.
    let step = select(direction / dot(speed, across), vec3f(1e-12), speed < vec3f(1e-12 * dot(speed, across)));

    // The volume is zero beyond the centres of its border's texels.
    let extent = vec3f(textureDimensions(volume));
    let low = (0.5 - rays.source) / step;
    let high = (extent - 0.5 - rays.source) / step;
    let entries = min(low, high);
    let exits = max(low, high);
    let enter = max(max(entries.x, entries.y), max(entries.z, 0.0));
    let exit = min(exits.x, min(exits.y, exits.z));
    let phase = dot(low, across);
    let first = phase + ceil(enter - phase);
    let count = i32(clamp(floor(exit - first) + 1.0, 0.0, dot(extent, across)));

    let start = (rays.source + first * step) / extent;
    let stride = step / extent;
    var sum = 0.0;
    // Four samples in flight hide the texture's latency. Those past the exit fall on the border.
    for (var slice = 0; slice < count; slice += 4) {
        let at = start + f32(slice) * stride;
        sum += textureSampleLevel(volume, linear, at, 0.0).r
            + textureSampleLevel(volume, linear, at + stride, 0.0).r
            + textureSampleLevel(volume, linear, at + 2.0 * stride, 0.0).r
            + textureSampleLevel(volume, linear, at + 3.0 * stride, 0.0).r;
    }
    images[(id.z * scene.size.y + id.y) * scene.size.x + id.x] = sum * length(scene.world_from_texel * step);
}
