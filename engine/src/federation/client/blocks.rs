//! An upload whose rows are shared in blocks by the owner's deputies, such as the executors of its cluster.
//!
//! The parties see the size of each block, so it follows from the upload's public total and the number of blocks.

use std::time::SystemTime;

use orq_catalog::{Table, TableData};
use orq_error::{Error, Result};
use orq_net::{Certificate, Identity, generate_key};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::base::Client;
use super::call::{Call, reply_of};
use super::upload::PreparedRows;
use crate::federation::home::Home;
use crate::federation::id::AttemptId;
use crate::federation::link::Lane;
use crate::federation::units::DAY;
use crate::federation::wire::{
    BlockOffer, RELEASE, Reply, Request, UploadMode, UploadOffer, block_rows, decode, encode, upload_orders,
};

/// The parties forget the key sooner, when the upload ends.
const KEY_DAYS: u32 = 30;

/// The public shape of an upload in blocks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Blocks {
    /// The table's place in the schema.
    pub table: usize,
    /// The count includes dummies. The first `rows % count` blocks have one more than the others.
    pub rows: usize,
    pub padded: bool,
    pub count: usize,
}

/// All that a deputy needs. Its key can send the blocks of one upload, and do nothing else.
#[derive(Serialize, Deserialize)]
struct Ticket<'a> {
    release: &'a str,
    federation: &'a str,
    /// The owner's place among the members.
    owner: usize,
    key: &'a str,
    certificate: &'a str,
    blocks: Blocks,
}

impl Client {
    /// Opens an upload, has `delegate` pass its ticket to [`Deputy`]s, and commits the attempt that it returns for each
    /// block. The caller vouches that no key is in two blocks, and has passed the true count to
    /// [`check_erasure`](Client::check_erasure). Returns the owner's rows in the table afterwards.
    pub fn upload_blocks<E: From<Error>>(
        &self,
        blocks: Blocks,
        mode: UploadMode,
        delegate: impl FnOnce(&[u8]) -> std::result::Result<Vec<AttemptId>, E>,
    ) -> std::result::Result<usize, E> {
        let owner = self.home.name();
        let table = self.home.federation.schema.tables[blocks.table].name.clone();
        let federation = &self.home.federation.text;
        let (key, certificate) =
            generate_key(&format!("{owner}-deputy"), SystemTime::now() + DAY * KEY_DAYS).map_err(Error::failed)?;
        let certificate = &certificate.to_pem();
        let ticket = Ticket { release: RELEASE, federation, owner: self.home.me, key: &key, certificate, blocks };
        let in_blocks = Some(BlockOffer { blocks: blocks.count, certificate: certificate.clone() });
        let offer = UploadOffer {
            table,
            mode,
            rows: blocks.rows,
            padded: blocks.padded,
            live: false,
            in_blocks,
            partitions: Vec::new(),
        };
        let mut call = Call::open(self, Request::Upload(offer))?;
        call.gather(reply_of!(Reply::Ready => ()))?;
        let attempts = delegate(&Zeroizing::new(encode(&ticket)))?;
        for party in 0..self.home.federation.scheme.parties() {
            if let Err(error) = call.channel(party).send(Lane::Requests, &attempts) {
                return Err(call.failure(error).into());
            }
        }
        Ok(self.await_commit(&mut call)?.rows)
    }
}

/// Sends blocks of one upload for its owner.
pub struct Deputy {
    client: Client,
    blocks: Blocks,
    /// The table as the owner's rows must keep it.
    table: Table,
}

impl Deputy {
    pub fn new(ticket: &[u8]) -> Result<Deputy> {
        let unreadable = || Error::invalid(format!("this is no ticket of orq-sql {RELEASE}, which deputies must run"));
        let Ticket { federation, owner, key, certificate, blocks, .. } =
            decode(ticket).filter(|ticket: &Ticket| ticket.release == RELEASE).ok_or_else(unreadable)?;
        let certificate = Certificate::from_pem(certificate).map_err(|_| unreadable())?;
        let identity = Identity::from_pem(key, certificate).map_err(|_| unreadable())?;
        let home = Home::of_delegate(federation, owner, identity)?;
        if blocks.table >= home.federation.schema.tables.len() {
            return Err(unreadable());
        }
        let table = home.federation.schema.of_owner(home.name()).tables[blocks.table].clone();
        Ok(Deputy { client: Client::new(home)?, blocks, table })
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Shares `data`, which holds every column, under fresh seeds. It returns once all parties have it on disk.
    pub fn send(&self, block: usize, data: &TableData) -> Result<AttemptId> {
        let Blocks { table, rows, padded, count } = self.blocks;
        let no_such_block = || Error::invalid(format!("the upload has no block {block} of {} rows", data.rows));
        if block >= count {
            return Err(no_such_block());
        }
        let size = block_rows(rows, count, block);
        let fits = if padded { data.rows <= size } else { data.rows == size };
        if !fits {
            return Err(no_such_block());
        }
        let schema = &self.client.home.federation.schema;
        let orders = upload_orders(schema, table, rows, count);
        let prepared = PreparedRows::new(schema, table, data, padded.then_some(size), &orders)?;
        let attempt = AttemptId::random();
        let owner = self.client.home.name().into();
        let mut call = Call::open(&self.client, Request::Block { owner, block, attempt })?;
        self.client.send_shares(&mut call, &[prepared])?;
        call.gather(reply_of!(Reply::Kept => ()))?;
        Ok(attempt)
    }
}
