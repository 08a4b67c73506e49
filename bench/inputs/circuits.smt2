; What a verifier asks: rewriting, bit-blasting, and the unfolding of recursive definitions.
; Each problem has one answer.

(define-fun mix ((x (_ BitVec 32)) (key (_ BitVec 32))) (_ BitVec 32)
  (bvxor (bvmul (bvadd x key) (bvor key #x00000001)) (bvlshr x #x00000007)))

(push)
(declare-const x (_ BitVec 32))
(declare-const key (_ BitVec 32))
(assert (= (mix (mix x key) (bvnot key)) #x12345678))
(assert (bvult x #x00000002))
(assert (bvult key #x00000002))
(check-sat-using (then simplify bit-blast aig sat))
(pop)

(declare-datatypes ((Chain 0)) (((end) (link (head Int) (tail Chain)))))
(define-fun-rec scattered ((n Int)) Chain
  (ite (= n 0) end (link (mod (* n 7919) 1009) (scattered (- n 1)))))
(define-fun-rec placed ((x Int) (chain Chain)) Chain
  (ite (or (= chain end) (<= x (head chain)))
       (link x chain)
       (link (head chain) (placed x (tail chain)))))
(define-fun-rec sorted ((chain Chain)) Chain
  (ite (= chain end) end (placed (head chain) (sorted (tail chain)))))
(simplify (head (sorted (scattered 250))))
