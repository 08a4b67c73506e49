; A tour of lisp.c. A variable that was never set is the empty list, which is also false.

(set! times (lambda (n action)
  (if (< 0 n) ((lambda () (action n) (times (+ n -1) action))))))
(set! each (lambda (list action)
  (if list ((lambda () (action (car list)) (each (cdr list) action))))))
(set! sum (lambda (list measure)
  ((lambda (total) (each list (lambda (item) (set! total (+ total (measure item))))) total) 0)))

; A weak table whose values point to their keys. Of 20,000 keys, 1,000 are kept.
(set! notes (table))
(set! annotate (lambda (key) (table-set! notes key (cons (car key) key)) key))
(times 1000 (lambda (n)
  (set! keys (cons (annotate (cons n ())) keys))
  (times 19 (lambda (m) (annotate (cons m ()))))))

; Counters that never end. Each has a list on its stack, and points to itself from there.
; Of 500, 50 are kept.
(set! count-from (lambda (cell) (yield (car cell)) (count-from (cons (+ (car cell) 1) cell))))
(set! counter (lambda (n)
  ((lambda (self) (resume self (cons n self)) self) (coroutine count-from))))
(times 50 (lambda (n)
  (set! counters (cons (counter n) counters))
  (times 9 counter)))

; Enough work for cycles to start by themselves, within coroutines too.
(times 1000 (lambda (n) (each counters resume)))
(collect)
(collect)

(print (cons 'counted (sum counters resume)))
(print (cons 'noted (sum keys (lambda (key) (car (table-get notes key))))))
(print (cons 'entries (table-count notes)))
(print (cons 'stacks (stacks)))
