//! Finds the code that uses what a change alters, so that a reviewer need not search for it.
//!
//! It works on text and indentation and resolves no types. A namesake can be listed, and a use can be missed.

mod declaration;
mod symbols;
#[cfg(test)]
mod tests;
mod uses;

pub use symbols::{SymbolChange, changed_symbols, may_have_callers};
pub use uses::{CallSite, SymbolUses, UseCollector};
#[cfg(test)]
pub use {declaration::SymbolKind, symbols::ChangedSymbol};
