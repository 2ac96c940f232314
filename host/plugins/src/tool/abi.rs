//! The types of `wit/tool.wit`, and its imports, which only pass each request on to whoever runs the tool.

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use wasmtime::component::{ComponentNamedList, ComponentType, Lift, Linker, LinkerInstance, Lower};
use wasmtime::format_err;

pub use crate::wasm::errand::{Errand, Failure, HttpRequest, HttpResponse, Reply};
use crate::wasm::{State, World};
use crate::wit::VERSION;

pub const WORLD: World = World { name: "tool", export: "handler", optional_export: None, link };

/// Something that a tool asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[serde(rename_all = "lowercase")]
pub enum Capability {
    /// To read and list workspace files.
    #[component(name = "read")]
    Read,
    /// To create and replace workspace files.
    #[component(name = "edit")]
    Edit,
    /// To send HTTP requests.
    #[component(name = "net")]
    Net,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Definition {
    pub name: String,
    pub description: String,
    pub schema: String,
    pub capabilities: Vec<Capability>,
}

fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let host = &mut linker.instance(&format!("remit:plugin/host@{VERSION}"))?;
    import(host, "read-file", |(path,), reply| Errand::ReadFile(path, reply))?;
    import(host, "write-file", |(path, content), reply| Errand::WriteFile(path, content, reply))?;
    import(host, "glob", |(pattern,), reply| Errand::Glob(pattern, reply))?;
    import(host, "fetch", |(request,), reply| Errand::Fetch(request, reply))
}

fn import<P, T>(host: &mut LinkerInstance<State>, name: &str, errand: fn(P, Reply<T>) -> Errand) -> wasmtime::Result<()>
where
    P: ComponentNamedList + Lift + 'static,
    T: Lower + 'static,
{
    host.func_wrap_async(name, move |store, params: P| {
        let (reply, answer) = oneshot::channel();
        if let Some(errands) = &store.data().errands {
            let _ = errands.send(errand(params, reply));
        }
        Box::new(async {
            Ok((answer.await.map_err(|_| format_err!("it asked the host for something outside `run`"))?,))
        })
    })
}
