;; Two functions that call each other in tail position, so that each call resizes the arguments.
(module
  (func $narrow (export "narrow") (param $n i32) (result i32)
    (if (i32.eqz (local.get $n)) (then (return (i32.const 0))))
    (return_call $wide
      (local.get $n) (i32.const 1) (i32.const 2) (i32.const 3) (i32.const 4) (i32.const 5)
      (i32.const 6) (i32.const 7) (i32.const 8) (i32.const 9) (i32.const 10) (i32.const 11)))
  (func $wide (param $n i32) (param i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32) (result i32)
    (return_call $narrow
      (i32.sub (local.get $n) (i32.sub (local.get 11) (local.get 10))))))
