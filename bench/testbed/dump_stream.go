package testbed

import (
	"fmt"

	"github.com/redis/go-redis/v9"
)

// streamValue decodes XINFO STREAM FULL in RESP3.
func streamValue(cmd *redis.Cmd) (Value, error) {
	if redis.HasErrorPrefix(cmd.Err(), "no such key") {
		return Value{}, redis.Nil
	}
	info, last := cmd.Val(), "0-0"
	var value Value
	for _, entry := range listOf(fieldOf(info, "entries")) {
		pair := listOf(entry)
		fields, err := redis.NewCmdResult(pair[1], nil).StringSlice()
		if err != nil {
			return Value{}, err
		}
		last = fmt.Sprint(pair[0])
		value.Stream = append(value.Stream, StreamEntry{ID: last, Fields: fields})
	}
	if id := fmt.Sprint(fieldOf(info, "last-generated-id")); id != last {
		value.LastID = id
	}
	for _, group := range listOf(fieldOf(info, "groups")) {
		if value.Groups == nil {
			value.Groups = map[string]StreamGroup{}
		}
		value.Groups[fmt.Sprint(fieldOf(group, "name"))] = streamGroup(group)
	}
	return value, cmd.Err()
}

func streamGroup(info any) StreamGroup {
	group := StreamGroup{LastDelivered: fmt.Sprint(fieldOf(info, "last-delivered-id"))}
	for _, consumer := range listOf(fieldOf(info, "consumers")) {
		group.Consumers = append(group.Consumers, fmt.Sprint(fieldOf(consumer, "name")))
	}
	for _, pending := range listOf(fieldOf(info, "pending")) {
		p := listOf(pending) // id, consumer, time, count
		deliveries, _ := p[3].(int64)
		group.Pending = append(group.Pending, PendingEntry{fmt.Sprint(p[0]), fmt.Sprint(p[1]), deliveries})
	}
	return group
}

func fieldOf(reply any, name string) any {
	fields, _ := reply.(map[any]any)
	return fields[name]
}

func listOf(reply any) []any {
	items, _ := reply.([]any)
	return items
}
