//! Writes an upload's shares to disk. They come from the owner itself, or in blocks from its deputies.

use orq_catalog::RowOrder;
use orq_engine::exec::{order_form, pieces};
use orq_engine::federation::id::{AttemptId, Id};
use orq_engine::federation::link::Lane;
use orq_engine::federation::wire::{BlockOffer, Reply, block_rows, upload_orders};
use orq_error::{Error, Result};
use orq_mpc::SharedInput;
use orq_net::Certificate;

use crate::state::block_upload::{Attempt, BlockUpload, UploadShape};
use crate::state::context::RequestContext;
use crate::state::limits::MAX_CERTIFICATE_BYTES;
use crate::store::{BlockWriter, Folder, ReceivedShares, ShareFile, UploadFile};

/// Lists the files of one part in the order in which their shares come: the columns first, and then the orders.
pub(super) fn share_files(
    context: &RequestContext<'_>,
    folder: &Folder,
    shape: UploadShape,
    orders: &[RowOrder],
) -> Vec<ShareFile> {
    let table = context.table(shape.table);
    let mut files = Vec::new();
    for piece in pieces(table, 0..table.columns.len(), shape.padded) {
        files.push(ShareFile::received(folder.file(&piece.name()), shape.rows, piece.form(table)));
    }
    for (place, order) in orders.iter().enumerate() {
        let rows = order.length(table, shape.rows);
        files.push(ShareFile::received(folder.offered_order(place), rows, order_form(rows)));
    }
    files
}

/// Asks the caller for its shares, and writes them into a new folder with this id.
pub(super) fn receive_shares(
    context: &RequestContext<'_>,
    id: Id,
    shape: UploadShape,
    orders: &[RowOrder],
) -> Result<ReceivedShares> {
    let RequestContext { federation, process, channel, .. } = *context;
    let folder = context.party.store.new_upload(id)?;
    let mut wire_bytes = 0;
    context.reply(Reply::Ready);
    for ShareFile { place: UploadFile { file, .. }, rows, form } in share_files(context, &folder, shape, orders) {
        let mut file = BlockWriter::create(&file)?;
        for length in SharedInput::message_lengths(federation.scheme, process.home.me, rows, form) {
            file.write(&channel.receive_exactly(Lane::Requests, length)?)?;
            wire_bytes += orq_net::framed_length(length);
        }
        file.finish()?;
    }
    folder.sync()?;
    Ok(ReceivedShares { id, folder, rows: shape.rows, wire_bytes })
}

/// Lets the owner's deputies send blocks until the owner has named an attempt at each, and returns those.
pub(super) fn gather_blocks(
    context: &RequestContext<'_>,
    id: Id,
    shape: UploadShape,
    is_live: bool,
    offer: &BlockOffer,
) -> Result<Vec<ReceivedShares>> {
    let blocks = offer.blocks;
    let unreadable = || Error::invalid("the deputies' certificate is unreadable");
    if offer.certificate.len() > MAX_CERTIFICATE_BYTES {
        return Err(unreadable());
    }
    let certificate = Certificate::from_pem(&offer.certificate).map_err(|_| unreadable())?;
    let owner = context.federation.member(&context.caller.name).ok_or_else(unreadable)?;
    if is_live || !(1..=shape.rows.max(1)).contains(&blocks) {
        return Err(Error::invalid(format!("{} rows cannot come in {blocks} blocks", shape.rows)));
    }

    let upload = BlockUpload::new(id, context.process.home.clone(), owner, certificate, shape, blocks);
    let open = context.process.block_uploads.open(upload)?;
    context.reply(Reply::Ready);
    let chosen: Vec<AttemptId> = context.channel.receive(Lane::Requests)?;
    if chosen.len() != blocks {
        return Err(Error::invalid(format!("the upload has {blocks} blocks, and its owner names {}", chosen.len())));
    }
    let mut attempts = open.upload.close();
    let mut parts = Vec::new();
    for (block, attempt) in chosen.into_iter().enumerate() {
        let Some(Some(shares)) = attempts.remove(&Attempt { block, id: attempt }) else {
            return Err(Error::failed(format!("attempt {attempt} at block {block} has not arrived in full")));
        };
        parts.push(shares);
    }
    Ok(parts)
}

/// Serves a deputy's attempt at one block.
pub(crate) fn receive_block(context: &RequestContext<'_>, upload: &BlockUpload, attempt: Attempt) -> Result {
    let reservation = upload.reserve(attempt)?;
    let id = Id::of("block", &(upload.id, attempt.block, attempt.id));
    let rows = block_rows(upload.shape.rows, upload.blocks, attempt.block);
    let orders = upload_orders(&context.federation.schema, upload.shape.table, upload.shape.rows, upload.blocks);
    let shares = receive_shares(context, id, UploadShape { rows, ..upload.shape }, &orders)?;
    reservation.complete(shares)?;
    context.reply(Reply::Kept);
    Ok(())
}
