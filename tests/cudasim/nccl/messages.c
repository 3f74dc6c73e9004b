/* ncclSend and ncclRecv. A send ends only when its last piece has been taken, so two ranks that
 * both send first, outside a group, wait for ever, as they may on real GPUs. */
#include <string.h>

#include "tests/cudasim/nccl/calls.h"

typedef struct {
    Call call;
    Mailbox *box;
    size_t moved;
    bool done;
} Message;

/* Each of these is true if it got anywhere. */
static bool advance_send(Message *m) {
    const size_t bytes = call_bytes(&m->call);
    if (m->box->full) return false;
    if (m->moved == bytes) return m->done = true;
    const size_t piece = (size_t)min_i64(MAILBOX_BYTES, (int64_t)(bytes - m->moved));
    memcpy(m->box->piece, (const uint8_t *)m->call.from + m->moved, piece);
    m->box->count = m->call.count;
    m->box->type = (int)m->call.type;
    m->moved += piece;
    m->box->full = true;
    return true;
}

static bool advance_receive(Message *m) {
    const size_t bytes = call_bytes(&m->call);
    if (!m->box->full) return false;
    if (m->box->count != m->call.count || m->box->type != (int)m->call.type)
        sim_fault("mismatched message: rank %d sends %zu values of type %d, and rank %d receives "
                  "%zu of type %d",
                  m->call.root, m->box->count, m->box->type, m->call.comm->exchange.rank,
                  m->call.count, m->call.type);
    const size_t piece = (size_t)min_i64(MAILBOX_BYTES, (int64_t)(bytes - m->moved));
    memcpy((uint8_t *)m->call.to + m->moved, m->box->piece, piece);
    m->moved += piece;
    m->done = m->moved == bytes;
    m->box->full = false;
    return true;
}

/* Messages between the same two ranks keep their order. */
static bool has_its_turn(const Message *first, const Message *m) {
    for (const Message *earlier = first; earlier < m; earlier++)
        if (!earlier->done && earlier->box == m->box && earlier->call.pattern == m->call.pattern)
            return false;
    return !m->done;
}

static bool advance_all(Message *messages, size_t count) {
    bool advanced = false;
    for (Message *m = messages; m < messages + count; m++)
        if (has_its_turn(messages, m))
            advanced |= m->call.pattern == SEND ? advance_send(m) : advance_receive(m);
    return advanced;
}

static ncclResult_t deliver(Message *messages, size_t count) {
    for (const Message *oldest = messages; oldest < messages + count; oldest++) {
        Communicator *comm = oldest->call.comm;
        for (int64_t naps = 0; !oldest->done;) {
            const bool may_come = exchange_nap(&comm->exchange, oldest->call.root, naps++);
            if (advance_all(messages, count))
                naps = 0;
            else if (!may_come)
                return communicator_lose_peer(comm);
        }
    }
    return ncclSuccess;
}

static Message begin_message(Call call) {
    const Exchange *exchange = &call.comm->exchange;
    const bool sends = call.pattern == SEND;
    call_begin(&call, sends ? call_bytes(&call) : 0, sends ? 0 : call_bytes(&call));
    if (machine_is_full_size()) return (Message){.done = true};
    return (Message){.call = call,
                     .box = sends ? exchange_mailbox(exchange, exchange->rank, call.root)
                                  : exchange_mailbox(exchange, call.root, exchange->rank)};
}

ncclResult_t messages_run(const Call *calls, size_t count) {
    Message *messages = NEW_ARRAY(Message, count);
    for (size_t i = 0; i < count; i++) messages[i] = begin_message(calls[i]);
    const ncclResult_t result = deliver(messages, count);
    free(messages);
    return result;
}
