package bench

import (
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/internal/resp"
)

// queues has producers push records to random queues, and one consumer block on each queue.
type queues []queue

type queue struct {
	key            string
	pushed, popped tally
}

// A tally stands for a set of elements, whatever their order.
type tally struct {
	count int
	sum   uint64
}

func (t *tally) add(element []byte) {
	t.count++
	t.sum += xxh3.Hash(element)
}

const queueCount = 8

func newQueues() workload {
	qs := make(queues, queueCount)
	for i := range qs {
		qs[i].key = fmt.Sprintf("jobs:%d", i)
	}
	return qs
}

func (qs queues) appendWrite(commands []byte, w write) []byte {
	q, value := &qs[w.random.IntN(len(qs))], record(w)
	q.pushed.add([]byte(value))
	return resp.AppendCommand(commands, "LPUSH", q.key, value)
}

// consumers leave one or two pipelines' worth in each queue: an empty far store would prove nothing.
func (qs queues) consumers(pipeline int) []client {
	var clients []client
	for i := range qs {
		q := &qs[i]
		batch := slices.Repeat(resp.AppendCommand(nil, "BRPOP", q.key, "0"), pipeline)
		clients = append(clients, client{
			batches: slices.Repeat([][]byte{batch}, max(0, q.pushed.count/pipeline-1)),
			start:   func() { q.popped = tally{} },
			handle:  q.receive,
		})
	}
	return clients
}

func (q *queue) receive(reply resp.Reply) error {
	items := reply.Items()
	if key := items.Next(); string(key.Text()) != q.key {
		return errors.Join(reply.Err(), fmt.Errorf("BRPOP %s was answered with %.80q", q.key, []byte(reply)))
	}
	q.popped.add(items.Next().Text())
	return nil
}

// check wants each element either delivered once or still in its queue.
func (qs queues) check(dump testbed.Dump) error {
	for _, q := range qs {
		found, left := q.popped, take(dump, q.key).List
		for _, element := range left {
			found.add([]byte(element))
		}
		if found != q.pushed {
			return fmt.Errorf("the %d elements left in %s and the %d delivered are not the %d pushed",
				len(left), q.key, q.popped.count, q.pushed.count)
		}
	}
	return nil
}
