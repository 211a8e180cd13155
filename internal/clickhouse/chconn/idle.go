package chconn

import "context"

// maxIdle is for each driver.
const maxIdle = 20

// take returns one of a pool's idle connections, or else a new one.
func take[C connection](ctx context.Context, p *Pool, idle *[]C, connect func(context.Context) (C, error)) (C, error) {
	p.mu.Lock()
	if last := len(*idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		c := (*idle)[last]
		*idle = (*idle)[:last]
		return c, nil
	}
	p.mu.Unlock()
	return connect(ctx)
}

// give takes back a sound connection to some address.
func give[C connection](p *Pool, idle *[]C, c C, address string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Load() || len(*idle) >= maxIdle || p.route != nil && address != p.routed {
		c.close()
		return
	}
	*idle = append(*idle, c)
}

// DropIdle closes the connections that are not in use.
func (p *Pool) DropIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.close()
	}
	for _, s := range p.sessions {
		s.close()
	}
	p.idle, p.sessions = nil, nil
}
