//! Refuses code that would take the compiler too much time or memory, before it begins.
//!
//! The compiler's work on a function grows faster than the function does: for each block, it may track each local and
//! each value on the stack. A few kilobytes can so cost gigabytes, and a compilation cannot be interrupted.

use wasmparser::{FunctionBody, Operator, Parser, Payload};
use wasmtime::ensure;

const MAX_FUNCTIONS: u64 = 100_000;
const MAX_FUNCTION_BYTES: usize = 1 << 20;
/// Parameters, or results, of one function or block.
const MAX_TYPE_VALUES: usize = 64;
/// For locals times branches: of one function, and of all together.
const MAX_FUNCTION_WEIGHT: u64 = 20_000_000;
const MAX_TOTAL_WEIGHT: u64 = 500_000_000;

pub fn check(wasm: &[u8]) -> wasmtime::Result<()> {
    let (mut functions, mut total_weight) = (0, 0);
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::TypeSection(types) => {
                for kind in types.into_iter_err_on_gc_types() {
                    let kind = kind?;
                    let values = kind.params().len().max(kind.results().len());
                    ensure!(values <= MAX_TYPE_VALUES, "a function has over {MAX_TYPE_VALUES} parameters or results");
                    // Each type gets code to call it by.
                    functions += 1;
                }
            }
            Payload::ComponentCanonicalSection(wrappers) => functions += u64::from(wrappers.count()),
            Payload::CodeSectionEntry(body) => {
                functions += 1;
                total_weight += weight(&body)?;
            }
            _ => {}
        }
        ensure!(functions <= MAX_FUNCTIONS, "it has over {MAX_FUNCTIONS} functions");
        ensure!(total_weight <= MAX_TOTAL_WEIGHT, "its code is too complex to compile");
    }
    Ok(())
}

fn weight(body: &FunctionBody) -> wasmtime::Result<u64> {
    ensure!(body.as_bytes().len() <= MAX_FUNCTION_BYTES, "a function is larger than {} MiB", MAX_FUNCTION_BYTES >> 20);
    let mut locals = MAX_TYPE_VALUES as u64;
    for group in body.get_locals_reader()? {
        locals += u64::from(group?.0);
    }
    let mut branches: u64 = 1;
    for operator in body.get_operators_reader()? {
        branches += match operator? {
            Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } | Operator::BrIf { .. } => 1,
            Operator::BrTable { targets } => targets.len().into(),
            _ => 0,
        };
    }
    let weight = locals.saturating_mul(branches);
    ensure!(weight <= MAX_FUNCTION_WEIGHT, "a function with {branches} branches has too many locals to compile");
    Ok(weight)
}
