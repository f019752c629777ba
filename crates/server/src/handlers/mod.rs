//! Checks that the caller's roles allow its request, and passes that to its handler.

mod audit;
mod consent;
mod index;
mod jobs;
mod join;
mod query;
mod rebuild;
mod status;
mod upload;
mod withdrawal;

use orq_engine::federation::config::Member;
use orq_engine::federation::units;
use orq_engine::federation::wire::{Reply, Request};
use orq_error::{Error, Result};

use crate::state::block_upload::{Attempt, BlockUpload};
use crate::state::context::RequestContext;

/// Serves a request. If the caller is a deputy, `deputy_for` is the one upload that it may send blocks of.
pub(crate) fn dispatch(context: &RequestContext<'_>, request: Request, deputy_for: Option<&BlockUpload>) -> Result {
    check_role(context.caller, &request)?;
    if let Some(block_upload) = deputy_for {
        return dispatch_for_deputy(context, request, block_upload);
    }
    match request {
        Request::Query(query_request, run_mode) => query::serve(context, query_request, run_mode),
        Request::Fetch(job) => query::fetch(context, job),
        Request::Upload(offer) => upload::serve(context, &offer),
        Request::Block { .. } => Err(Error::refused("only a deputy may send a block")),
        Request::Withdraw { table, partitions } => withdrawal::serve(context, &table, partitions.as_ref()),
        Request::Status { verify } => status::serve(context, verify),
        Request::Registry => consent::show_registry(context),
        Request::Submit(signed) => consent::submit_statement(context, signed),
        Request::Propose(template, analysts) => consent::add_proposal(context, template, analysts),
        Request::DeleteProposal(id) => consent::delete_proposal(context, id),
        Request::Audit { after } => audit::show_log(context, &after),
        Request::Rebuild => rebuild::serve(context),
        Request::Join(binding) => join::serve(context, binding),
        Request::Time => {
            context.reply(Reply::Time(units::now()));
            Ok(())
        }
        Request::Jobs => jobs::list(context),
        Request::Cancel(job) => jobs::cancel(context, job),
    }
}

fn check_role(caller: &Member, request: &Request) -> Result {
    let Some((role, action)) = request.required_role() else { return Ok(()) };
    if caller.has(role) {
        return Ok(());
    }
    let roles = caller.role_names();
    Err(Error::refused(format!("{} may not {action}: that needs the role {role}, and it has {roles}", caller.name)))
}

fn dispatch_for_deputy(context: &RequestContext<'_>, request: Request, block_upload: &BlockUpload) -> Result {
    match request {
        // Parties see the certificate. One that named it in an upload of its own would be sent another's rows.
        Request::Block { owner, block, attempt } if owner == context.caller.name => {
            upload::receive_block(context, block_upload, Attempt { block, id: attempt })
        }
        _ => Err(Error::refused("a deputy may only send the blocks of its own owner's upload")),
    }
}
