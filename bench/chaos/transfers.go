package chaos

import (
	"context"
	"crypto/sha1" //nolint:gosec // the store names a script by its SHA-1
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/outrigger/outrigger/bench/testbed"
)

// A transfer moves an amount between two balances of one generation, and leaves a receipt that names
// both. The ledger counts each receipt once, and the receipts give each balance exactly, whatever
// became of the transfers of unknown outcome.
const (
	balances      = "balance"
	receipts      = "receipts"
	balancesInUse = 4

	// transferScript takes its three keys from KEYS or, undeclared, from ARGV.
	transferScript = `local from, to, receipts = KEYS[1] or ARGV[3], KEYS[2] or ARGV[4], KEYS[3] or ARGV[5]
redis.call('DECRBY', from, ARGV[1])
redis.call('INCRBY', to, ARGV[1])
return redis.call('HINCRBY', receipts, ARGV[2], ARGV[1])`
)

var transferSHA = fmt.Sprintf("%x", sha1.Sum([]byte(transferScript))) //nolint:gosec // as above

type transfer struct {
	from, to, amount string
	receipt          effect
}

func balanceKey(generation, i int) string { return fmt.Sprintf("%s:%d:%d", balances, generation, i) }
func receiptsKey(generation int) string   { return fmt.Sprintf("%s:%d", receipts, generation) }

func (w *writer) newTransfer() transfer {
	generation, pair, amount := w.generation(), w.random.Perm(balancesInUse), 1+w.random.Int64N(maxIncrement)
	receipt := cell{w.key(receipts, generation), hashField, fmt.Sprintf("%d>%d %s", pair[0], pair[1], w.uniqueName())}
	return transfer{balanceKey(generation, pair[0]), balanceKey(generation, pair[1]), decimal(amount), effect{receipt, add, amount}}
}

func (w *writer) transferByTransaction() {
	t := w.newTransfer()
	w.emit([]string{"EXEC"}, t.receipt).Queued = [][]string{
		{"MULTI"},
		{"DECRBY", t.from, t.amount},
		{"INCRBY", t.to, t.amount},
		command("HINCRBY", t.receipt.cell, t.amount, ""),
	}
}

func (w *writer) transferByScript() {
	t := w.newTransfer()
	call := []string{"EVALSHA", transferSHA}
	if w.oneIn(10) { // which also loads a script that the store has lost
		call = []string{"EVAL", transferScript}
	}
	if c := t.receipt.cell; w.oneIn(2) {
		w.emit(append(call, "3", t.from, t.to, c.key.Name, t.amount, c.name), t.receipt)
	} else {
		w.emit(append(call, "0", t.amount, c.name, t.from, t.to, c.key.Name), t.receipt)
	}
}

// audit returns an error unless one generation's balances are what its receipts add up to.
func audit(generation int, receipts map[string]string, balance func(key string) string) error {
	var want [balancesInUse]int64
	for name, text := range receipts {
		var from, to uint
		if _, err := fmt.Sscanf(name, "%d>%d", &from, &to); err != nil || max(from, to) >= balancesInUse {
			return fmt.Errorf("%s holds %q, which is no receipt", receiptsKey(generation), name)
		}
		amount := readNumber(text).value
		want[from] -= amount
		want[to] += amount
	}
	for i, amount := range want {
		key := balanceKey(generation, i)
		if got := balance(key); got != decimal(amount) && (got != "" || amount != 0) {
			return fmt.Errorf("%s is %q, and the %d receipts make it %d", key, got, len(receipts), amount)
		}
	}
	return nil
}

// together is how near in time two sites' unanswered writes must be to compete.
const together = 2 * time.Second

// contested returns the receipts of transfers that went unanswered while another
// site's writes did too. That is the one case in which a transfer may end in part.
func contested(h history) map[testbed.Key]bool {
	lost := slices.DeleteFunc(slices.Clone(h), func(o *op) bool { return o.Outcome != unknown })
	keys := map[testbed.Key]bool{}
	for _, o := range lost {
		for _, effect := range o.effects {
			if key := effect.cell.key; strings.HasPrefix(key.Name, receipts) && !keys[key] {
				keys[key] = slices.ContainsFunc(lost, func(other *op) bool { return other.Site != o.Site && (other.Ended-o.Ended).Abs() < together })
			}
		}
	}
	return keys
}

func transfersWhole(e *evidence) error {
	excused := contested(e.history)
	type bank struct{ db, generation int }
	var found problems
	for i, dump := range e.dumps {
		banks := map[bank]bool{}
		for key := range dump {
			if parts := strings.Split(key.Name, ":"); len(parts) > 1 && (parts[0] == balances || parts[0] == receipts) {
				generation, _ := strconv.Atoi(parts[1])
				banks[bank{key.DB, generation}] = true
			}
		}
		for b := range banks {
			if excused[testbed.Key{DB: b.db, Name: receiptsKey(b.generation)}] {
				continue
			}
			get := func(name string) testbed.Value { return dump[testbed.Key{DB: b.db, Name: name}] }
			if err := audit(b.generation, get(receiptsKey(b.generation)).Hash, func(key string) string { return get(key).Text }); err != nil {
				found.add("%s, db %d: %v", e.stores[i], b.db, err)
			}
		}
	}
	return found.err()
}

func halveTransfer(ctx context.Context, stores []*testbed.Store, _ history) error {
	return runDirectly(ctx, stores, 0, []string{"DECR", balanceKey(0, 0)})
}
