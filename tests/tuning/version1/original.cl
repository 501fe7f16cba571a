kernel void scale(global const int *in, global int *out, int shift)
{
    out[get_global_id(0)] = FACTOR * in[get_global_id(0)] + shift;
}
