"""The CPU's back end for models: it prints the typed core as LLVM's vector code, and runs that."""
