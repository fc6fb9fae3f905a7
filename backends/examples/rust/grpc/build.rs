//! Generates the gRPC server without a system `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=backend.proto");
    let descriptors = protox::compile(["backend.proto"], ["."])?;
    let generator = tonic_prost_build::configure().build_client(false);
    Ok(generator.compile_fds(descriptors)?)
}
