fn main() {
    // The demo's sample is embedded, and cargo would not otherwise notice a file that is added to it.
    println!("cargo::rerun-if-changed=examples/demo");
}
